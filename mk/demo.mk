DEMO := $(BUILD)/demo/double_close

$(DEMO): demo/double_close.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) -Og -g $< -lfabric -o $@

.PHONY: demo
demo: ## install what is missing, build, and trace a program that closes a memory region twice
	@scripts/install-packages build demo
	@echo 'Building into $(BUILD)/'
	@$(SUBMAKE) -s all $(DEMO); status=$$?; $(RETURN_BUILD); exit $$status
	$(BUILD)/gpuhandle-trace -- $(DEMO)

test-programs: $(DEMO)
