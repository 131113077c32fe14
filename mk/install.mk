PREFIX ?= /usr/local
INSTALL_FILES = PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' packaging/install

.PHONY: install uninstall deb portable cross-check
install: all ## install under PREFIX (/usr/local), inside DESTDIR if that is given
	$(INSTALL_FILES) $(BUILD) $(VERSION)

uninstall: ## remove what `make install` put there
	$(INSTALL_FILES) --remove $(BUILD) $(VERSION)

deb: all ## make a Debian package in the build folder
	packaging/deb/build $(BUILD) $(VERSION)

PORTABLE_WRAPPED := getpwuid initgroups iconv_open dlopen
PORTABLE_LIBS = $(shell pkg-config --static --libs $(filter-out libmicrohttpd libnats libcrypto,$(PACKAGES)))

# glibc warns of each function that would need the host's own libraries, so warnings are fatal.
$(BUILD)/portable/gpuhandle-trace: $(call objects,$(CLI_SOURCES) packaging/portable/host.c) $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) -static-pie -s -Wl,--fatal-warnings $(PORTABLE_WRAPPED:%=-Wl,--wrap=%) $^ \
		$(PORTABLE_LIBS) -liberty -lm -pthread -o $@

portable: $(BUILD)/portable/gpuhandle-trace ## link the tracer as one file that needs no library

# The host's headers serve for the libraries, which are the same on both machines.
CROSS_CC := $(CLANG) --target=aarch64-linux-gnu -nostdlibinc -isystem /usr/aarch64-linux-gnu/include \
	-idirafter /usr/include
CROSS_BUILD := $(BUILD)/aarch64
CROSS_SOURCES = $(filter daemon/attach/%,$(ENGINE_SOURCES))

cross-check: ## compile the BPF programs and the code that places them for aarch64
	+@$(SUBMAKE) $(CROSS_SOURCES:%.c=$(CROSS_BUILD)/obj/%.o) BUILD=$(CROSS_BUILD) BPF_ARCH=arm64 \
		CC='$(CROSS_CC)' CFLAGS=-O0 SANITIZE= WERROR=-Werror
