/*
 * trigger_catalog.h
 *		The capture triggers, as pg_trigger has them.
 */
#ifndef WINDOWING_TRIGGER_CATALOG_H
#define WINDOWING_TRIGGER_CATALOG_H

#include "stream/catalog/catalog.h"

/* A trigger whose condition calls one of the capture functions. */
typedef struct CaptureTrigger
{
	Oid oid;
	char *name;
	Oid table;
	Oid result; /* the stream that it names, if it is well formed */
	char enabled;
	bool on_insert; /* and not on delete */
	bool is_clone;	/* of a partitioned table's */
	bool is_well_formed;
} CaptureTrigger;

extern Oid trigger_table(Oid trigger);
extern CaptureTrigger *trigger_read(Oid oid);
extern List *trigger_list(Oid table);
extern void trigger_enable_always(const CaptureTrigger *trigger);
extern void trigger_follow_names(const Stream *stream);

#endif /* WINDOWING_TRIGGER_CATALOG_H */
