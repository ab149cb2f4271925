EXTENSION = windowing
EXTVERSION = 0.1.0

MODULE_big = windowing
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
PG_CPPFLAGS = -Isrc

EXTENSION_SQL = sql/$(EXTENSION)--$(EXTVERSION).sql
DATA_built = $(EXTENSION_SQL)

REGRESS = $(basename $(notdir $(filter-out sql/$(EXTENSION)--%,$(sort $(wildcard sql/*.sql)))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(EXTENSION_SQL): $(sort $(wildcard sql/install/*.sql))
	cat $^ > $@
