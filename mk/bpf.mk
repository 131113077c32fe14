# Each bpf/NAME.bpf.c becomes NAME.skel.h, which embeds it.
BPF_ARCH ?= $(if $(filter aarch64,$(shell uname -m)),arm64,x86)
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -std=gnu11 -I. -D__TARGET_ARCH_$(BPF_ARCH) \
	-fdebug-prefix-map=$(CURDIR)=. -Wall -Wextra $(WERROR)
GENERATED += $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(BPF_SOURCES))

$(BUILD)/obj/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -c $< -o $@

# Linking drops the DWARF, and keeps the BTF that CO-RE needs.
$(BUILD)/generated/%.skel.h: $(BUILD)/obj/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $*_bpf > $@
