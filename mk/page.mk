# The report page, as one file and then as bytes that daemon/report/page/html.c includes.
PAGE_SOURCES := $(wildcard $(addprefix dashboards/page/*.,html css js sh))
GENERATED += $(BUILD)/generated/page.html.inc

$(BUILD)/generated/page.html: $(PAGE_SOURCES)
	@mkdir -p $(@D)
	bash dashboards/page/inline.sh > $@

$(BUILD)/generated/page.html.inc: $(BUILD)/generated/page.html
	od -An -v -tu1 $< | sed -E 's/ +([0-9]+)/\1,/g' > $@

.PHONY: lint-page
lint: lint-page
lint-page: ## check the types of the report page's JavaScript
	@tsc -p dashboards/page/jsconfig.json
