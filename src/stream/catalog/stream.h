/*
 * stream.h
 *		Finding a stream, locking it, and acting as its owner.
 */
#ifndef WINDOWING_STREAM_H
#define WINDOWING_STREAM_H

#include "fmgr.h"

#include "stream/catalog/sources.h"

/* stream.c */
extern Oid stream_find(Oid relation);
extern void stream_report_missing(Oid relation) pg_attribute_cold;
extern Oid stream_argument(FunctionCallInfo fcinfo);
extern char *stream_name(const Stream *stream);
extern char *stream_name_sources(const Stream *stream, const char *before_last);
extern int stream_hint_at_adoption(const Stream *stream);
extern void stream_touch(Oid result, bool definition_changed);

/* stream_lock.c */
extern Stream *stream_lock(Oid result, bool wait, bool *busy);
extern Stream *stream_lock_at_once(Oid result);
extern void stream_require_current(const Stream *stream);
extern Stream *stream_lock_as_owner(Oid result);
extern Stream *stream_stop_as_owner(Oid result);
extern void stream_lock_readers(const Stream *stream);

/* stream_parts.c */
extern List *stream_triggers(const Stream *stream);
extern bool stream_has_part(const Stream *stream, Part part);
extern bool stream_can_run(const Stream *stream);
extern bool stream_result_is_indexed(const Stream *stream, Oid without);
extern const char *stream_lack(const Stream *stream);
extern bool stream_is_whole(const Stream *stream);
extern void stream_require_whole(const Stream *stream);
extern Stream *stream_read_in_query(Oid result);

/* stream_rights.c */
extern void stream_require_ownership(Oid result);
extern void stream_require_read(const Stream *stream);
extern void stream_check_source_rights(Oid source);
extern Oid stream_part_owner(const Stream *stream, Part part);
extern Oid stream_owner(const Stream *stream);
extern Identity stream_become_owner(const Stream *stream);
extern Identity stream_enter(const Stream *stream);

/* stream_settings.c */
extern List *stream_current_settings(void);
extern void stream_apply_settings(const Stream *stream);

static inline bool
stream_emits_updates(const Stream *stream)
{
	return option_is(&stream->options, OPTION_EMIT, "on_update");
}

/* Do late rows and changes correct its sealed windows? */
static inline bool
stream_applies_late(const Stream *stream)
{
	return option_is(&stream->options, OPTION_ON_LATE, "apply");
}

#endif /* WINDOWING_STREAM_H */
