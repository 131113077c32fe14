# Builds the two programs into $(BUILD). Each other job has a file in mk/.
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
CFLAGS ?= -O2 -g
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

PACKAGES := libbpf libelf libdw capstone json-c zlib inih libmicrohttpd libnats libcrypto
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes $(WERROR)
# Expanded on first use, because `make demo` starts before pkg-config is installed.
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := $$(shell pkg-config --cflags $(PACKAGES)))$(PACKAGE_CFLAGS)
PROJECT_CPPFLAGS = -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -I. -Idaemon \
	-isystem $(BUILD)/generated $(patsubst -I%,-isystem %,$(PACKAGE_CFLAGS))
COMPILE = $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $(SANITIZE) -MD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -Wl,--as-needed
LIBS ?= $(shell pkg-config --libs $(PACKAGES)) -liberty -lm -pthread

DAEMON_MAIN := $(wildcard daemon/serve/main.c)
ENGINE_SOURCES := $(filter-out $(DAEMON_MAIN),$(sort $(shell find daemon -name '*.c')))
CLI_SOURCES := $(wildcard cli/*.c)
ENGINE := $(BUILD)/libengine.a
PROGRAMS := $(if $(CLI_SOURCES),$(BUILD)/gpuhandle-trace) $(if $(DAEMON_MAIN),$(BUILD)/gpuhandled)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# A file in mk/ adds the headers that it generates to GENERATED.
GENERATED :=
include $(sort $(wildcard mk/*.mk))

.PHONY: all clean help
all: $(PROGRAMS) ## build gpuhandle-trace and gpuhandled

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(ENGINE): $(call objects,$(ENGINE_SOURCES))
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/gpuhandle-trace: $(call objects,$(CLI_SOURCES)) $(ENGINE)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/gpuhandled: $(call objects,$(DAEMON_MAIN)) $(ENGINE)
	$(LINK) $^ $(LIBS) -o $@

clean: ## remove everything that was built
	rm -rf $(BUILD) compile_commands.json

help: ## list these targets
	@grep -hE '^[a-z-]+:.*## ' Makefile mk/*.mk | sed -E 's/:.*## /\t/' | sort | expand -t 18

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
