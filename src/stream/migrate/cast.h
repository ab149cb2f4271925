/*
 * cast.h
 *		Which changes of a type lose nothing, and giving stored values their new type.
 */
#ifndef WINDOWING_CAST_H
#define WINDOWING_CAST_H

#include "nodes/primnodes.h"

typedef struct ValueType
{
	Oid oid;
	int32 typmod;
} ValueType;

typedef struct Cast Cast;

extern ValueType cast_type_of(const void *expression);
extern bool cast_widens(ValueType from, ValueType to);
extern bool cast_hides_fields(const Expr *expression);
extern bool cast_same_type(const Expr *before, const Expr *after);
extern bool cast_can_follow(ValueType from, ValueType to);

/* These return NULL if there is no such cast. */
extern Cast *cast_create(ValueType from, ValueType to);
extern Cast *cast_between(const Expr *before, const Expr *after);
extern NullableDatum cast_apply(const Cast *cast, NullableDatum value);

#endif /* WINDOWING_CAST_H */
