# What the recording and its pictures embed, and the linters of the page's scripts.

PACKAGES_build += libjs-dygraphs
PACKAGES_lint += eslint node-typescript
LINT_GOALS += lint-page

DYGRAPHS ?= /usr/share/javascript/dygraphs/dygraph.min.js
PAGE_DIR := user/outputs/html/report
PAGE_SCRIPTS := $(addprefix $(PAGE_DIR)/,format.js dom.js plot.js charts.js ledger.js flame.js \
	sites.js main.js)
PAGE_GENERATED := $(BUILD)/generated/page

USER_CPPFLAGS += -DHTML_GENERATED='"$(PAGE_GENERATED)"'

$(BUILD)/user/recording/store.o: user/recording/schema.sql
$(BUILD)/user/outputs/svg/svg.o: user/outputs/svg/svg.css
$(BUILD)/user/outputs/html/html.o: $(PAGE_DIR)/report.html $(PAGE_DIR)/report.css \
	$(addprefix $(PAGE_GENERATED)/,page.js dygraphs.js dygraphs.txt)

$(PAGE_GENERATED)/page.js: $(PAGE_SCRIPTS)
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && cat $^ >$@

# Without the link to its source map, which is another file.
$(PAGE_GENERATED)/dygraphs.js: $(DYGRAPHS)
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && grep -v '^//. sourceMappingURL=' $< >$@

# Debian installs a package's copyright file even where it leaves out the other documents.
$(PAGE_GENERATED)/dygraphs.txt: /usr/share/doc/libjs-dygraphs/copyright
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && cp $< $@

# The scripts share one scope, so they are checked as the one file that the page holds.
.PHONY: lint-page
lint-page: $(PAGE_GENERATED)/page.js
	$(Q)NODE_PATH=/usr/share/nodejs /usr/bin/eslint --format unix --no-eslintrc -c $(PAGE_DIR)/eslint.json --no-ignore $<
	$(Q)NODE_PATH=/usr/share/nodejs /usr/bin/tsc -p $(PAGE_DIR)
