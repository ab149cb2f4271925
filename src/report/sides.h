/*
 * sides.h
 *		The two relations of a report that holds one against the other.
 */
#ifndef WINDOWING_SIDES_H
#define WINDOWING_SIDES_H

#include "fmgr.h"
#include "nodes/primnodes.h"

/* The arguments that such a report begins with. */
enum
{
	SIDES_TARGET,
	SIDES_AGAINST,
	SIDES_MATCH_ON,
	SIDES_ARGUMENTS
};

typedef struct Side
{
	Oid relation;
	List *matched; /* Columns */
	bool is_multirange;
	Const *during; /* the argument */
	int64 horizon; /* it may have forgotten windows before this */
	bool is_cut;   /* and shows one that began earlier as if it began there or before */
} Side;

extern Side sides_read(FunctionCallInfo fcinfo, int position, int during, Oid assumed);

#endif /* WINDOWING_SIDES_H */
