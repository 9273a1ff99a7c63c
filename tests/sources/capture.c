// A freestanding program that faults in a known call chain, and again inside the signal handler.
// Each time it writes the address of the signal context, the number of bytes from there to the top
// of the stack, and those bytes.
typedef unsigned long word;

#define KEEP static __attribute__((noinline, used))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")
#define SIGSEGV 11
#define SA_SIGINFO 4
#define SA_RESTORER 0x04000000
#define SA_NODEFER 0x40000000

#if defined __x86_64__
enum {
    WRITE = 1,
    EXIT = 60,
    SIGACTION = 13
};
#define START "call run; hlt"
#define RESTORER "mov $15, %rax; syscall"
#define SYSTEM_CALL                                                                                \
    "mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx; mov %r8, %r10; syscall; ret"
#elif defined __i386__
enum {
    WRITE = 4,
    EXIT = 1,
    SIGACTION = 174
};
#define START "call run; hlt"
#define RESTORER "mov $173, %eax; int $0x80"
#define SYSTEM_CALL                                                                                \
    "push %ebx; push %esi; mov 12(%esp), %eax; mov 16(%esp), %ebx; mov 20(%esp), %ecx; mov "       \
    "24(%esp), %edx; mov 28(%esp), %esi; int $0x80; pop %esi; pop %ebx; ret"
#elif defined __aarch64__
enum {
    WRITE = 64,
    EXIT = 93,
    SIGACTION = 134
};
#define START "bl run; brk #0"
#define RESTORER "mov x8, #139; svc #0"
#define SYSTEM_CALL "mov x8, x0; mov x0, x1; mov x1, x2; mov x2, x3; mov x3, x4; svc #0; ret"
#elif defined __arm__
enum {
    WRITE = 4,
    EXIT = 1,
    SIGACTION = 174
};
#define START "bl run; udf #0"
#define RESTORER "mov r7, #173; svc #0"
#define SYSTEM_CALL                                                                                \
    "push {r7, lr}; mov r7, r0; mov r0, r1; mov r1, r2; mov r2, r3; ldr r3, [sp, #8]; svc #0; "    \
    "pop {r7, pc}"
#elif defined __riscv
enum {
    WRITE = 64,
    EXIT = 93,
    SIGACTION = 134
};
#define START "call run; ebreak"
#define RESTORER "li a7, 139; ecall"
#define SYSTEM_CALL "mv a7, a0; mv a0, a1; mv a1, a2; mv a2, a3; mv a3, a4; ecall; ret"
#endif

#define ASSEMBLY(name, body)                                                                       \
    __asm__(".text; .balign 4; .globl " #name "; .type " #name ", %function; " #name ": " body     \
            "; .size " #name ", . - " #name)

ASSEMBLY(_start, START);
ASSEMBLY(system_call, SYSTEM_CALL);
ASSEMBLY(restorer, RESTORER);
long system_call(long number, word a, word b, word c, word d);
void restorer(void);

#ifdef __riscv // The kernel takes no restorer, and its own is in no file.
ASSEMBLY(enter_handler, "lla ra, restorer; tail handler");
void enter_handler(void);
#else
#define enter_handler handler
#endif

static char *stack_top;
static int *volatile nowhere;
static volatile int faults, size = 40;

KEEP void leaf(void)
{
#ifdef FRAME_IN_LEAF
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
#endif
    *nowhere = 1;
}

KEEP void in_handler(void)
{
    leaf();
    NO_TAIL_CALL;
}

KEEP void handler(int number, void *information, char *context)
{
    (void)number, (void)information;
    word header[] = {(word)context, (word)(stack_top - context)};
    system_call(WRITE, 1, (word)header, sizeof header, 0);
    system_call(WRITE, 1, header[0], header[1], 0);
    if (faults++)
        system_call(EXIT, 0, 0, 0, 0);
    in_handler();
    NO_TAIL_CALL;
}

KEEP void variable_frame(void)
{
    char *bytes = __builtin_alloca(size);
    __asm__ volatile("" : : "r"(bytes) : "memory");
    leaf();
    NO_TAIL_CALL;
}

KEEP void aligned_frame(void)
{
    _Alignas(64) char bytes[64];
    __asm__ volatile("" : : "r"(bytes) : "memory");
    variable_frame();
    NO_TAIL_CALL;
}

KEEP void large_frame(void)
{
    char bytes[3000];
    __asm__ volatile("" : : "r"(bytes) : "memory");
    aligned_frame();
    NO_TAIL_CALL;
}

KEEP void recurse(int depth)
{
    int a = size, b = size, c = size;
    if (depth)
        recurse(depth - 1);
    else
        large_frame();
    size = a;
    size = b;
    size = c;
}

KEEP void run(void)
{
    static struct {
        void *handler;
        word flags;
#ifndef __riscv
        void *restorer;
#endif
        word mask[2];
    } action;
    action.handler = enter_handler;
    action.flags = SA_SIGINFO | SA_NODEFER;
#ifndef __riscv
    action.flags |= SA_RESTORER;
    action.restorer = restorer;
#endif
    stack_top = (char *)&(int){0} + 128;
    system_call(SIGACTION, SIGSEGV, (word)&action, 0, 8);
    recurse(faults + 2);
    NO_TAIL_CALL;
}

#ifdef __arm__ // Its tables name these.
ASSEMBLY(__aeabi_unwind_cpp_pr0, "nop");
ASSEMBLY(__aeabi_unwind_cpp_pr1, "nop");
#endif
