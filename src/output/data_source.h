// A memory sample's data_src field in words.
#pragma once

#include "base/text.h"

// Appends "|OP x|LVL x|SNP x|TLB x|LCK x|BLK x".
void data_source_append(u64 source, struct text *text);
