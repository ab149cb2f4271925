EXTENSION = windowing
EXTVERSION = 0.2.0

# The build may be in another folder, as with "make -f /path/to/Makefile".
top := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
sources = $(patsubst $(top)/%,%,$(sort $(wildcard $(addprefix $(top)/,$(1)))))

MODULE_big = windowing
OBJS := $(patsubst %.c,%.o,$(call sources,src/*.c src/*/*.c src/*/*/*.c))
SHLIB_EXPORTS = src/exports.txt
PG_CPPFLAGS = -I$(top)/src -include $(top)/src/textdomain.h

# Released scripts are files of their own. This version's two are joined from their parts.
INSTALL_SQL = sql/$(EXTENSION)--$(EXTVERSION).sql
UPDATE_SQL = sql/$(EXTENSION)--0.1.0--$(EXTVERSION).sql
DATA_built = $(INSTALL_SQL) $(UPDATE_SQL)
DATA = $(filter-out $(DATA_built),$(call sources,sql/$(EXTENSION)--*.sql))

REGRESS := $(basename $(notdir $(filter-out sql/$(EXTENSION)--%,$(call sources,sql/*.sql))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8
REGRESS_PREP = output_iso/specs
ISOLATION := $(basename $(notdir $(call sources,test/specs/*.spec)))
ISOLATION_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8
PROVE_TESTS := $(call sources,test/t/*.pl)
TAP_TESTS := $(if $(PROVE_TESTS),1)
EXTRA_CLEAN = $(OBJS:.o=.d) results output_iso $(EXTENSION)-$(EXTVERSION).zip

# There may be no PostgreSQL yet: "make test", "make demo" and "make bench" install it.
PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))

ifeq ($(PGXS),)
all install uninstall installcheck clean:
	$(error $(PG_CONFIG) does not lead to PostgreSQL's build files: install \
		postgresql-server-dev-NN, or set PG_CONFIG)
else

# No bitcode: a function that JIT inlined could not reach those that the library does not export.
override with_llvm = no

include $(PGXS)
PG_PROVE_FLAGS += -I test/perl

# For the exports. PGXS names the one that the server was built with, which may not be here.
AWK = awk

# Each object depends on the headers that it includes.
$(OBJS): override CFLAGS += -MMD -MP -MF $(@:.o=.d)
-include $(wildcard $(OBJS:.o=.d))

# A build in another folder needs its own src/ and sql/. As targets, VPATH would find the sources'.
$(shell mkdir -p sql $(sort $(dir $(OBJS))))

# A script has the parts in its own folder and those in sql/both, in the order of their names. The
# folders are prerequisites so that removing a part rebuilds the script too.
part_names = $(sort $(notdir $(call sources,$(1)/*.sql sql/both/*.sql)))
parts = $(foreach name,$(call part_names,$(1)),$(call sources,$(1)/$(name) sql/both/$(name)))
$(INSTALL_SQL): $(call parts,sql/install) sql/install sql/both
$(UPDATE_SQL): $(call parts,sql/update) sql/update sql/both
$(DATA_built):
	cat $(filter %.sql,$^) > $@

# The isolation tester wants specs/ beside expected/, or else in its output folder.
output_iso/specs:
	mkdir -p output_iso && ln -sfn $(abspath $(top))/test/specs $@
endif

# Each of these builds a copy of the sources. The head of its script lists its options.
test:
	@bash $(top)/test/run
demo:
	@bash $(top)/test/demo
bench:
	@bash $(top)/test/bench/run
distcheck:
	@bash $(top)/test/package
lint:
	@bash $(top)/test/lint
format:
	@bash $(top)/test/lint --format

dist:
	git -C $(top) archive --format=zip --prefix=$(EXTENSION)-$(EXTVERSION)/ \
		--output=$(CURDIR)/$(EXTENSION)-$(EXTVERSION).zip HEAD

.PHONY: test demo bench distcheck lint format dist
