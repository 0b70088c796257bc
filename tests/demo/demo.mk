.PHONY: demo
demo: all
	$(Q)tests/demo/redis-story $(BUILD)/accountd $(BUILD)/demo
