# What the tests of probe placement need: a checker, and one source compiled in many ways.
PLACE := $(BUILD)/place

$(PLACE)/plans: $(call objects,$(addprefix tests/place/,plans.c verify.c machine.c)) $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -lunicorn -o $@

$(PLACE)/providers: $(call objects,tests/place/providers.c) $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -lfabric -o $@

# A sample's name lists its options.
SAMPLE_gcc := gcc
SAMPLE_clang := $(CLANG) -fuse-ld=lld
SAMPLE_aarch64 := $(CLANG) --target=aarch64-linux-gnu -fuse-ld=lld
SAMPLE_O0 := -O0
SAMPLE_O1 := -O1
SAMPLE_O2 := -O2
SAMPLE_Os := -Os
SAMPLE_frame := -fno-omit-frame-pointer
SAMPLE_guard := -fstack-protector-all
SAMPLE_cet := -fcf-protection=full
SAMPLE_noplt := -fno-plt
SAMPLE_bti := -mbranch-protection=bti
SAMPLE_relr := -Wl,--pack-dyn-relocs=relr
SAMPLE_sysv := -Wl,--hash-style=sysv
SAMPLE_small := -Wl,-z,max-page-size=16,-z,norelro
SAMPLE_NAMES := $(foreach compiler,gcc clang,$(addprefix $(compiler)-,O0 O0-guard O1-sysv O2 \
	O2-frame O2-guard O2-frame-guard-cet O2-noplt Os)) clang-O2-relr \
	$(addprefix aarch64-,O0 O0-guard O2 O2-frame-guard-bti Os-relr)
BUILD_SAMPLE = $(foreach option,$(subst -, ,$*),$(SAMPLE_$(option))) -shared -fPIC -nostdlib -s \
	-fasynchronous-unwind-tables -Wl,--build-id,-soname,libsample.so.1 $< -o $@

$(PLACE)/%.so: tests/place/samples.c
	@mkdir -p $(@D)
	$(BUILD_SAMPLE)

$(PLACE)/assembled-%.so: tests/place/samples_x86_64.S
	@mkdir -p $(@D)
	$(BUILD_SAMPLE)

$(BUILD)/seeds/elf/%.so: tests/place/samples.c
	@mkdir -p $(@D)
	$(BUILD_SAMPLE)

test-programs: $(PLACE)/plans $(PLACE)/providers $(SAMPLE_NAMES:%=$(PLACE)/%.so) $(PLACE)/assembled-gcc.so
fuzz-programs: $(patsubst %,$(BUILD)/seeds/elf/%-small.so,clang-O0 clang-O2-relr aarch64-O2)
