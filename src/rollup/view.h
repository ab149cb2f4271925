/*
 * view.h
 *		The view and the range function of a recording or a roll-up.
 */
#ifndef WINDOWING_VIEW_H
#define WINDOWING_VIEW_H

#include "rollup/level.h"

typedef struct ViewName
{
	Oid namespace;
	const char *name;
	const char *qualified; /* and quoted */
} ViewName;

extern ViewName view_name(text *name);
extern ViewName view_name_in(Oid namespace, const char *name);
extern Oid view_create(const ViewName *name, const Level *level, List *names);
extern void view_replace(const Level *level);
extern void view_extend(const Level *level, List *tags);
extern void rollups_renew(Oid view);

/* Both select key_N, partition_N, segment_N, tag_N and during. */
extern char *recording_query(const SpanTable *spans);
extern char *rollup_query(const Level *top);

extern char *rollup_trace_query(const Level *top);
extern bool rollup_has_plain_keys(const Level *level);
extern List *rollup_overlaps_recent(const Level *level, const char *asked);

extern List *rollup_key_values(const Level *level, const char *alias, List **from);
extern List *rollup_counted_keys(const Level *level, const char *alias, List **from, List **where);
extern List *rollup_counted(const Level *level, const char *alias, List **from, List **where);
extern List *rollup_project(const Level *level, List *segments, List **from);

#endif /* WINDOWING_VIEW_H */
