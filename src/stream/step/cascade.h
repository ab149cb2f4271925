/*
 * cascade.h
 *		Streams over other streams' results (rule 10).
 */
#ifndef WINDOWING_CASCADE_H
#define WINDOWING_CASCADE_H

#include "stream/capture/row_group.h"
#include "stream/definition/definition.h"
#include "stream/step/execution.h"

/* The inboxes of the streams that read one result. */
typedef struct Downstream Downstream;

extern List *cascade_list(const Stream *stream);
extern Downstream *cascade_open(const List *cascades, const int *places, int width);
extern void cascade_pass_on(Downstream *downstream, GroupKind kind, const Datum *values,
							const bool *isnull);
extern void cascade_pass_on_purge(const Stream *stream, Span starts, Span ends);
extern void cascade_note_changes(Execution *execution);
extern void cascade_wake_upstream(const Stream *stream);
extern void cascade_attach(Stream *upstream);
extern void cascade_publish(Stream *stream, const Definition *definition);
extern int64 cascade_least_open_start(const Stream *stream, Snapshot snapshot);
extern int64 cascade_watermark(const Stream *stream, const Definition *definition,
							   const Stream *upstream, Snapshot snapshot);
extern bool cascade_is_timed_by_end(const Definition *definition);
extern void cascade_check(const Stream *upstream, const Definition *definition);

#endif /* WINDOWING_CASCADE_H */
