# Generates the store of the `month` rows of the benchmark.

$(BUILD)/bench/month: $(call objects,bench/generator/*.c) $(LIB)
	@mkdir -p $(@D)
	$(LINK)
