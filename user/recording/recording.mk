$(BUILD)/user/recording/store.o: user/recording/schema.sql
