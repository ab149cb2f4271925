/*
 * trigger_catalog.h
 *		The capture triggers, as pg_trigger has them.
 */
#ifndef WINDOWING_TRIGGER_CATALOG_H
#define WINDOWING_TRIGGER_CATALOG_H

#include "stream/catalog/catalog.h"

typedef enum CaptureEvent
{
	CAPTURE_INSERT,
	CAPTURE_DELETE,
	CAPTURE_UPDATE
} CaptureEvent;

#define CAPTURE_EVENTS (CAPTURE_UPDATE + 1)

/* The insert trigger's argument says what its stream follows. In version 0.1.0 it had none. */
#define FOLLOWS_INSERTS "inserts"
#define FOLLOWS_CHANGES "changes"

/*
 * A capture trigger's WHEN clause, which is one of these:
 *
 *	capture(stream, NEW.tableoid, NEW.a, ...)
 *	capture_update(capture_old(stream, OLD.tableoid, OLD.a, ...), NEW.tableoid, NEW.a, ...)
 *	capture_delete(capture_old(stream, OLD.tableoid, OLD.a, ...), OLD.tableoid, OLD.ctid)
 *	capture_delete(stream, OLD.tableoid, OLD.ctid), which only notices moves between partitions
 *
 * The old row has a call of its own, as one call can take only so many arguments.
 */
typedef struct CaptureClause
{
	CaptureEvent event;
	Oid result;
	bool has_old;
	List *columns; /* Vars, of one of the rows */
} CaptureClause;

#define FIRST_CAPTURED_ARGUMENT 2

/* A trigger whose condition calls one of the capture functions. */
typedef struct CaptureTrigger
{
	Oid oid;
	char *name;
	Oid table;
	char enabled;
	bool is_clone; /* of a partitioned table's */
	bool is_well_formed;

	/* If it is well formed. */
	Oid result;
	CaptureEvent event;
	List *columns;
	char *follows; /* its argument, or NULL */
} CaptureTrigger;

extern bool trigger_read_clause(const Node *node, CaptureEvent event, int old_varno, int new_varno,
								CaptureClause *clause);
extern bool trigger_read_stored_clause(const Node *node, int16 type, CaptureClause *clause);
extern Oid trigger_table(Oid trigger);
extern CaptureTrigger *trigger_read(Oid oid);
extern List *trigger_list(Oid table);
extern void trigger_enable_always(const CaptureTrigger *trigger);
extern char *trigger_name(const Stream *stream, CaptureEvent event);
extern void trigger_follow_names(const Stream *stream);

#endif /* WINDOWING_TRIGGER_CATALOG_H */
