/*
 * compat.h
 *		Every difference between the PostgreSQL versions that we build on.
 *
 * The rest of the code is written against the newest version's spelling wherever a macro can
 * provide it.
 */
#ifndef WINDOWING_COMPAT_H
#define WINDOWING_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "windowing needs PostgreSQL 15, 16, 17 or 18"
#endif

#include "utils/acl.h"
#include "utils/rangetypes.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Ranges */
#if PG_VERSION_NUM >= 160000
#define compat_make_range(typcache, lower, upper, empty)                                           \
	make_range(typcache, lower, upper, empty, NULL)
#else
#define compat_make_range(typcache, lower, upper, empty) make_range(typcache, lower, upper, empty)
#endif

/* Infinite intervals came with 17. */
#if PG_VERSION_NUM < 170000
#define INTERVAL_NOT_FINITE(interval) false
#endif

/* Building a range without making it canonical */
#if PG_VERSION_NUM >= 160000
#define compat_range_serialize(typcache, lower, upper, empty)                                      \
	range_serialize(typcache, lower, upper, empty, NULL)
#else
#define compat_range_serialize(typcache, lower, upper, empty)                                      \
	range_serialize(typcache, lower, upper, empty)
#endif

/* From 18, a tuple descriptor keeps a second, compact copy of each attribute. */
#if PG_VERSION_NUM < 180000
#define populate_compact_attribute(tupdesc, index) ((void) 0)
#endif

#endif /* WINDOWING_COMPAT_H */
