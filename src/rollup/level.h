/*
 * level.h
 *		A recording or a roll-up, as read from its view.
 */
#ifndef WINDOWING_LEVEL_H
#define WINDOWING_LEVEL_H

#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "nodes/parsenodes.h"
#include "utils/array.h"

#include "stream/catalog/catalog.h"

typedef struct Column
{
	const char *name;
	const char *quoted;
	AttrNumber number; /* among the columns that are not dropped, so that a dump keeps it */
	Oid type;
} Column;

/* A recording's table. The lists hold Columns, and one column may be in several. */
typedef struct SpanTable
{
	Oid table;
	const char *name; /* qualified and quoted */
	List *key;
	List *partition;
	List *segments;
	List *parents;
	List *tags;
	Column *active; /* its value is NULL where the key is absent */
	Column *during;
	Column *weight; /* NULL if each key weighs 1 */

	/* NULL unless the recording is watched: see record/settle.c */
	Column *last_reading;
	Column *settles_at;
} SpanTable;

/*
 * A rule, a key or a projection: expressions over named inputs. Their text is the server's own rendering
 * of a parsed tree, for use under rollup_enter_plain_settings().
 */
typedef struct Formula
{
	const char *alias; /* of the inputs' relation */
	List *inputs;	   /* names */
	List *expressions;
	List *with_casts; /* the same with the casts that the parser added, as a dump has them */
	List *names;
	Bitmapset *inputs_read; /* their places; only if it was read from a view */
	bool has_subquery;
	bool has_user_code; /* a function that no superuser owns, or a domain */
	bool ignores_total; /* a rule that is known to read neither total */
	bool has_weights;	/* a rule whose inputs end with active_weight and total_weight */
} Formula;

typedef struct Level
{
	Oid view;
	const char *name; /* qualified and quoted */
	Oid owner;
	bool security_invoker;
	int height; /* 0 for a recording, 1 for a roll-up on it, and so on */
	struct Level *child;
	SpanTable *spans;
	List *key_inputs; /* the columns of the spans that a roll-up's key is made from */
	List *spans_key;  /* those, or a recording's key; just names and types if by expression */

	/* The view's own columns */
	List *key;
	List *partition;
	List *segments;
	List *tags;
	Column *during;

	/* The definition as it was given, for display */
	const char *rule_text; /* a recording's active_when, which may be NULL */
	List *segments_text;
	List *key_text;		  /* NIL unless the key is by expression */
	Interval *open_after; /* these and the next are NULL if there is none */
	Interval *close_after;
	Interval *silent_after;
	const char *when_silent;
	const char *inactive_when;
	const char *retired_when;
	int64 unit; /* of the spans' time in microseconds, for a roll-up's durations */

	/* And as it stands in a roll-up's view; see level_read_formulas() */
	Query *query;
	Formula *rule;
	Formula *projection;
	Formula *key_formula; /* NULL unless the key is by expression */

	/* Optional, for a traced query: a subquery to read in place of the spans. See alert/cohorts.c. */
	const char *cohorts;
} Level;

/* It has the columns of the spans that the level reads, and these. */
#define COHORT_MEMBERS "\"cohort members\""
#define COHORT_WEIGHT "\"cohort weight\""

/* Time before and after a range, in the units of the spans. */
typedef struct Margin
{
	int64 back;
	int64 ahead;
} Margin;

/* What roll-ups need of alerts, which are above them: see alert/alert.h. */
typedef struct LevelAlerts
{
	void (*keep)(Oid view, bool is_wanted);
	void (*renew)(Oid view);
	Oid (*describe)(Oid view, char **error);
} LevelAlerts;

extern LevelAlerts level_alerts;

extern void level_init(void);
extern Level *level_try_read(Oid view);
extern Level *level_read(Oid view);
extern void level_read_formulas(Level *level);
extern void level_read_copied_formulas(Level *top);
extern List *levels_above(Oid view);
extern List *level_timeline_key(const Level *level);
extern bool level_is_call(Node *node, const char *name);
extern bool level_has_constant_arguments(FuncExpr *call);

extern Interval *waits_argument(NullableDatum value, const char *name);
extern int64 waits_unit(const SpanTable *spans, const Stream *stream);
extern void waits_find_unit(Level *level);
extern bool waits_any(const Level *level);
extern int64 waits_length(const Level *level, const Interval *wait);
extern Margin waits_margin(const Level *top, int height);
extern int64 rollup_reach(const Level *level);
extern int64 rollup_horizon(const Level *level, int64 horizon);

extern List *columns_of(TupleDesc tuple);
extern List *columns_of_relation(Oid relation);
extern List *columns_names(List *columns);
extern List *columns_pick(List *columns, ArrayType *names, const char *argument, const char *among);
extern Column *column_named(List *columns, const char *name);
extern Column *column_find(List *columns, const char *name);
extern Column *column_pick(List *columns, const char *name, const char *argument,
						   const char *among);
extern void columns_check_names(List *names);
extern void column_check_sortable(const char *name, Oid type, const char *argument);

#endif /* WINDOWING_LEVEL_H */
