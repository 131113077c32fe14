# The programs that the live tests trace: one for each source in tests/live/programs/. Each is
# linked with the libraries that it calls, and LD_LIBRARY_PATH can put real ones in their place.
LIVE_SOURCES := $(wildcard tests/live/programs/*.c tests/live/programs/*.cc)
LIVE_PROGRAMS := $(patsubst tests/live/programs/%,$(BUILD)/live/%,$(basename $(LIVE_SOURCES)))
LIVE_NEEDS = $(wildcard tests/live/programs/*.h) $(STANDIN_LIBRARIES)
LIVE_FABRIC = -lfabric
LIVE_LINK = -g -fno-optimize-sibling-calls $< -Wl,--as-needed,--enable-new-dtags \
	$(STANDIN_LIBRARIES) $(LIVE_FABRIC) -Wl,-rpath,'$$ORIGIN/../standin' -o $@

.SECONDEXPANSION:
$(BUILD)/live/%: tests/live/programs/%.c $$(LIVE_NEEDS)
	@mkdir -p $(@D)
	$(STANDIN_CC) $(LIVE_LINK)

$(BUILD)/live/%: tests/live/programs/%.cc $$(LIVE_NEEDS)
	@mkdir -p $(@D)
	$(CXX) -O2 -Itests/standin/include -Wall -Wextra $(WERROR) -pthread $(LIVE_LINK)

$(BUILD)/live/slingshot: $$(STANDIN_FABRIC)
$(BUILD)/live/slingshot: LIVE_FABRIC = $(STANDIN_FABRIC) -Wl,-rpath,'$$ORIGIN/../standin/fabric'

$(BUILD)/live/plugin.so: tests/live/linked/plugin.c $$(LIVE_NEEDS)
	@mkdir -p $(@D)
	$(STANDIN_CC) -shared -fPIC $(LIVE_LINK)

.PHONY: live-programs
live-programs: $(LIVE_PROGRAMS) $(BUILD)/live/plugin.so
test-programs: live-programs
