# make test, make lint and make demo. See tests/README.md.

# Debian's Python, which has Debian's drivers, need not be the first on PATH.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
# A test often waits for a server, so one more than there are cores keeps them busy.
PYTEST_FLAGS ?= -q -n $$(($(JOBS) + 1)) --maxprocesses 8

IN_PARALLEL = --no-print-directory --output-sync -s -j$(JOBS)
SANITIZE_BUILD := build/sanitize
SANITIZED = BUILD=$(SANITIZE_BUILD) \
	CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'

find_files = $(sort $(shell find * .ci \( -path build -o -name node_modules \) -prune -o -type f $(1) -print))
C_FILES := $(call find_files,-name '*.[ch]')
SHELL_SCRIPTS = $(shell grep -lE -m1 '^.!.*[/ ](ba)?sh$$' $(call find_files,-perm -u+x))
PYTHON_SOURCES = $(filter-out tests/%,$(call find_files,-name '*.py'))

# Each tests/unit/**/test_*.c is a program. Other C files there are helpers, linked into all.
UNIT_SOURCES := $(filter tests/unit/%.c,$(C_FILES))
UNIT_MAINS := $(foreach file,$(UNIT_SOURCES),$(if $(filter test_%,$(notdir $(file))),$(file)))
UNIT_PROGRAMS := $(UNIT_MAINS:%.c=$(BUILD)/%)
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(UNIT_MAINS),$(UNIT_SOURCES)))
TIDY_STAMPS := $(patsubst %,build/tidy/%.ok,$(filter %.c,$(C_FILES)))

.PHONY: test demo lint format sanitize unit integration differential cluster-test golden run-unit
.PHONY: batches upserts lint-format lint-tidy lint-python lint-shell lint-cycles

test:
	@tests/install test 9.5 14 16 18
	@$(MAKE) --no-print-directory lint
	@$(MAKE) --no-print-directory unit
	@$(MAKE) --no-print-directory fuzz
	@$(MAKE) --no-print-directory integration

demo:
	@tests/install demo 14
	@$(MAKE) $(IN_PARALLEL) all
	@tests/demo $(BUILD)/mergeproxy

sanitize:
	@$(MAKE) $(IN_PARALLEL) $(SANITIZED) all

unit:
	@$(MAKE) $(IN_PARALLEL) $(SANITIZED) run-unit

integration: sanitize
	TEST_MERGEPROXY=$(SANITIZE_BUILD)/mergeproxy $(PYTHON) -m pytest $(PYTEST_FLAGS)

differential: all
	PYTHONPATH=tests TEST_MERGEPROXY=$(BUILD)/mergeproxy $(PYTHON) -m differential $(ARGS)

upserts: all
	PYTHONPATH=tests TEST_MERGEPROXY=$(BUILD)/mergeproxy $(PYTHON) -m upserts $(ARGS)

batches: all
	PYTHONPATH=tests TEST_MERGEPROXY=$(BUILD)/mergeproxy $(PYTHON) -m batches $(ARGS)

# Whoever has a Greenplum or Redshift cluster can aim these, and make bench, at it.
cluster-test differential batches upserts bench: export TEST_CLUSTER = $(CLUSTER)

cluster-test: all
	$(if $(CLUSTER),,$(error Give its connection string: make cluster-test CLUSTER="host=..."))
	TEST_MERGEPROXY=$(BUILD)/mergeproxy $(PYTHON) -m pytest -q --timeout 3600 -m cluster $(ARGS)

golden: all
	TEST_WRITE_GOLDEN=1 TEST_MERGEPROXY=$(BUILD)/mergeproxy $(PYTHON) -m pytest -q \
		tests/integration/test_golden.py

run-unit: $(UNIT_PROGRAMS)
	@for program in $^; do \
		$$program >$$program.log 2>&1 || { cat $$program.log; echo "$$program failed"; exit 1; }; \
		echo "$$program: $$(grep -c ' OK ]' $$program.log) passed"; \
	done

$(UNIT_PROGRAMS): %: %.o $(UNIT_HELPERS) $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

lint:
	@$(MAKE) $(IN_PARALLEL) --keep-going lint-format lint-python lint-shell lint-tidy lint-cycles
	@echo "The linters found nothing."

format:
	clang-format-22 -i $(C_FILES)

lint-format:
	clang-format-22 --dry-run --Werror $(C_FILES)

lint-python:
	$(PYTHON) -m flake8
	$(if $(PYTHON_SOURCES),$(PYTHON) -m mypy --strict $(PYTHON_SOURCES))

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

# No module of rewrite/ may come to call itself through others. tsort names those that do.
lint-cycles: $(patsubst %.c,$(BUILD)/%.o,$(filter rewrite/%.c,$(C_FILES)))
	nm -Ag $^ | awk -F'[: ]+' '$$2 == "U" { uses[$$1 " " $$3] } $$2 != "U" { home[$$4] = $$1 } \
	  END { for (use in uses) { split(use, of, " "); if (of[2] in home) print of[1], home[of[2]] } }' \
	  | tsort >/dev/null

lint-tidy: $(TIDY_STAMPS)

build/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES))
	clang-tidy-22 --quiet $< -- -std=c23 -fno-caret-diagnostics $(ALL_CPPFLAGS)
	@mkdir -p $(@D) && touch $@

-include $(UNIT_SOURCES:%.c=$(BUILD)/%.d)
