# What the HTML report and the SVG chart embed, and the linters of the report's scripts.

PACKAGES_build += libjs-dygraphs
PACKAGES_lint += eslint node-typescript
LINT_GOALS += lint-report
ESLINT ?= NODE_PATH=/usr/share/nodejs /usr/bin/eslint
TSC    ?= NODE_PATH=/usr/share/nodejs /usr/bin/tsc

# Debian installs a package's copyright file even where it leaves out the other documents.
DYGRAPHS ?= $(firstword $(wildcard $(addsuffix /dygraph.min.js,/usr/share/javascript/dygraphs \
	/usr/lib/node_modules/dygraphs/dist /usr/local/lib/node_modules/dygraphs/dist)))
DYGRAPHS_LICENCE ?= $(firstword $(wildcard $(dir $(DYGRAPHS))../LICENSE.txt \
	/usr/share/doc/libjs-dygraphs/copyright))
REPORT_DIR := user/outputs/html/report
REPORT_SCRIPTS := $(addprefix $(REPORT_DIR)/,format.js dom.js table.js terms.js address.js plot.js \
	gestures.js charts.js answer.js missing.js ledger.js stack.js flame.js sites.js groups.js gate.js \
	processes.js main.js)
REPORT_GENERATED := $(BUILD)/generated/report

USER_CPPFLAGS += -DHTML_GENERATED='"$(REPORT_GENERATED)"'

$(BUILD)/user/outputs/svg/svg.o: user/outputs/svg/svg.css
$(BUILD)/user/outputs/html/html.o: $(REPORT_DIR)/report.html $(REPORT_DIR)/report.css \
	$(addprefix $(REPORT_GENERATED)/,report.js dygraphs.js dygraphs.txt)

$(REPORT_GENERATED)/report.js: $(REPORT_SCRIPTS)
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && cat $^ >$@

# Without the link to its source map, which is another file.
$(REPORT_GENERATED)/dygraphs.js: $(DYGRAPHS) | $(BUILD)/tools-checked
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && grep -v '^//. sourceMappingURL=' $< >$@

$(REPORT_GENERATED)/dygraphs.txt: $(DYGRAPHS_LICENCE) | $(BUILD)/tools-checked
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && cp $< $@

# The scripts share one scope, so they are checked as the one file that the report holds.
.PHONY: lint-report
lint-report: $(REPORT_GENERATED)/report.js
	$(Q)$(ESLINT) --format unix --no-eslintrc -c $(REPORT_DIR)/eslint.json --no-ignore $<
	$(Q)$(TSC) -p $(REPORT_DIR)
