/*
 * managed.h
 *		Recognises tables whose rows another extension keeps elsewhere.
 */
#ifndef WINDOWING_MANAGED_H
#define WINDOWING_MANAGED_H

#include "utils/snapshot.h"

extern const char *managed_table_kind(Oid table);
extern bool managed_is_divided(Oid table);

/* TimescaleDB */
extern bool managed_has_timescale(void);
extern bool managed_is_hypertable(Oid table);
extern Oid managed_hypertable_of(Oid table);
extern Oid managed_chunk_stored_in(Oid table);
extern bool managed_is_migrating(Oid hypertable);
extern bool managed_chunks_have_changed(Oid hypertable, Snapshot snapshot);

#endif /* WINDOWING_MANAGED_H */
