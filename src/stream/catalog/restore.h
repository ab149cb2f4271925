/*
 * restore.h
 *		Telling a restore from ordinary work.
 */
#ifndef WINDOWING_RESTORE_H
#define WINDOWING_RESTORE_H

#include "stream/catalog/catalog.h"

extern bool restore_is_this_session(void);
extern void restore_note_catalog_loaded(void);
extern bool restore_is_running(void);
extern void restore_keep_catalog_triggers(const List *tables);
extern void restore_require_no_results(const Stream *stream);
extern bool restore_brings_old_rows(Oid result, Oid table);

#endif /* WINDOWING_RESTORE_H */
