# What the cluster's tests and benchmark need.

# The daemon's own objects, but for a clock that CLOCK_SKEW_SECONDS sets off.
$(BUILD)/cluster/gpuhandled-skewed: $(BUILD)/obj/tests/cluster/skewed_clock.o \
		$(BUILD)/obj/daemon/serve/main.o $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) -Wl,--wrap=clock_gettime $^ $(LIBS) -o $@

$(BUILD)/cluster/nodes: $(BUILD)/obj/tests/bench/cluster_nodes.o $(ENGINE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

.PHONY: bench-programs
test-programs: $(BUILD)/cluster/gpuhandled-skewed $(BUILD)/cluster/nodes
bench-programs: $(BUILD)/cluster/nodes
