/*
 * managed.h
 *		Recognises tables whose rows another extension keeps elsewhere.
 */
#ifndef WINDOWING_MANAGED_H
#define WINDOWING_MANAGED_H

#include "nodes/parsenodes.h"
#include "utils/snapshot.h"

extern const char *managed_table_kind(Oid table);
extern bool managed_is_divided(Oid table);

/* TimescaleDB */
extern bool managed_has_timescale(void);
extern bool managed_is_hypertable(Oid table);
extern Oid managed_hypertable_of(Oid table);
extern Oid managed_chunk_stored_in(Oid table);
extern List *managed_compressed_tables(List **chunks);
extern bool managed_is_migrating(Oid hypertable);
extern bool managed_chunks_have_changed(Oid hypertable, Snapshot snapshot);

/* Citus */
#define MANAGED_CITUS_HINT                                                                         \
	"Run a stream on each shard, as under \"Streams on each shard\" in docs/citus.md."

extern bool managed_has_citus(void);
extern bool managed_citus_is_installed(void);
extern bool managed_is_citus_table(Oid table);
extern Oid managed_find_citus_table(Query *query);
extern void managed_refuse_citus_tables(Query *query);
extern AttrNumber managed_distribution_column(Oid table);

#endif /* WINDOWING_MANAGED_H */
