# Stand-ins for the libraries that need hardware. They are built as their vendors build them,
# whatever CFLAGS and SANITIZE say.
STANDIN := $(BUILD)/standin
STANDIN_HEADERS := $(wildcard tests/standin/*/*.h)
STANDIN_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -Itests/standin/include $(WARNINGS) -O2 \
	-fomit-frame-pointer -pthread -Wl,--build-id
STANDIN_LIBRARY = $(STANDIN_CC) -Wno-unused-parameter -shared -fPIC -Wl,-soname,$(@F) \
	$(filter-out %.h,$^) -o $@
STANDIN_LIBRARIES := $(addprefix $(STANDIN)/,libcuda.so.1 libgdrapi.so.2 libcxi.so.1)
# In a folder of its own, so that a program can have the others with the real libfabric.
STANDIN_FABRIC := $(STANDIN)/fabric/libfabric.so.1

$(STANDIN)/libcuda.so.1: $(wildcard tests/standin/cuda/*.c) $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_LIBRARY) -fvisibility=hidden -s

$(STANDIN)/libgdrapi.so.2: tests/standin/gdrapi.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_LIBRARY)

$(STANDIN)/libcxi.so.1: tests/standin/cxi.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_LIBRARY)

$(STANDIN_FABRIC): $(wildcard tests/standin/fabric/*.c) $(STANDIN)/libgdrapi.so.2 \
		$(STANDIN)/libcxi.so.1 $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_LIBRARY) -g -fvisibility=hidden -fno-optimize-sibling-calls -Wl,-rpath,'$$ORIGIN/..'

$(STANDIN)/cuda-checkpoint: tests/standin/cuda-checkpoint.c $(STANDIN)/libcuda.so.1
	$(STANDIN_CC) $^ -Wl,-rpath,'$$ORIGIN' -o $@

.PHONY: standins
standins: $(STANDIN_LIBRARIES) $(STANDIN_FABRIC) $(STANDIN)/cuda-checkpoint
test-programs: standins
