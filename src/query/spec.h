/*
 * spec.h
 *		A windowed GROUP BY, read into what the engine needs. Queries and streams share this.
 */
#ifndef WINDOWING_SPEC_H
#define WINDOWING_SPEC_H

#include "nodes/primnodes.h"

#include "query/bounds.h"

/* A call of a window function. */
typedef struct WindowCall
{
	const WindowKind *kind;
	Expr *item;		 /* as it stands in GROUP BY */
	List *arguments; /* by position, with defaults filled in, and simplified */
	Expr *time;		 /* NULL if the window has none */
} WindowCall;

typedef struct WindowSpec
{
	WindowCall call;
	List *keys;		  /* the GROUP BY expressions other than the window and its states */
	List *key_orders; /* an operator or InvalidOid for each key; NIL if all have their default */
	List *states;	  /* the expressions that a state window compares */
	List *inputs;	  /* an expression for each column of the engine's input */
	List *aggregates; /* "lowered": rewritten to read those columns */
	List *bounds;	  /* WindowBounds, for each aggregate that is a bound of this very window */
	List *outputs;	  /* what each column of the engine's output stands for; then the bounds */
} WindowSpec;

extern WindowCall spec_read_call(const WindowKind *kind, Expr *item, List *arguments);
extern List *spec_expand_arguments(const FuncExpr *call);
extern bool spec_is_setting(const WindowCall *call, int argument);
extern List *spec_row_arguments(const WindowCall *call);
extern bool spec_settings_are_fixed(const WindowCall *call);
extern WindowShape *spec_define(const WindowCall *call);
extern WindowSpec *spec_create(WindowCall call, List *groups, Node *results);
extern Aggref *spec_carry(const WindowKind *kind, Expr *expression);
extern bool spec_needs_arrival_order(const WindowSpec *spec);
extern int spec_input_column(WindowSpec *spec, Expr *expression);

#endif /* WINDOWING_SPEC_H */
