# Thin over Meson. `make` builds; see also run, test, test-all, bench, lint, format and clean.

BUILD ?= build
MESON_OPTIONS ?=
TEST_OPTIONS ?=
BENCH_OPTIONS ?=
# Debian's own, which sees the python3-* packages.
PYTHON ?= /usr/bin/python3

CONFIGURE = meson setup $(if $(wildcard $(BUILD)/build.ninja),--reconfigure) $(BUILD) $(MESON_OPTIONS)

.PHONY: all run test test-all bench lint format example-recording clean
.NOTPARALLEL:

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD) perflite

$(BUILD)/build.ninja:
	@command -v meson >/dev/null || { echo "Meson is missing: 'make run' installs it." >&2; exit 1; }
	$(CONFIGURE)

run: packages-build packages-run all
	@examples/run $(BUILD)

# Configuring again finds the libraries that were installed just now.
test: packages-build packages-run packages-test
	@$(CONFIGURE) -Dtests=enabled >/dev/null || $(CONFIGURE) -Dtests=enabled
	@ninja -C $(BUILD)
	@$(PYTHON) scripts/run_tests.py $(BUILD) $(TEST_OPTIONS)

test-all: packages-test packages-test-all
	@PYTHON=$(PYTHON) scripts/install-programs
	@$(MAKE) --no-print-directory test TEST_OPTIONS="--marker '' $(TEST_OPTIONS)"

bench: packages-build packages-run packages-bench all
	@$(PYTHON) -m bench.compare --build $(BUILD) $(BENCH_OPTIONS)

lint: packages-build packages-test packages-lint
	@$(CONFIGURE) -Dtests=enabled >/dev/null || $(CONFIGURE) -Dtests=enabled
	@PYTHON=$(PYTHON) scripts/lint $(BUILD)

format: packages-lint
	git ls-files -z --cached --others --exclude-standard '*.[ch]' '*.cc' | xargs -0 clang-format -i

example-recording: packages-build packages-run packages-test
	PYTHONPATH=tests $(PYTHON) examples/make_recording.py

clean:
	rm -rf $(BUILD) build-plain build-asan build-tsan .mypy_cache .pytest_cache

packages-%:
	@scripts/install-packages $*
