/*
 * trigger_catalog.h
 *		The capture triggers, as pg_trigger has them.
 */
#ifndef WINDOWING_TRIGGER_CATALOG_H
#define WINDOWING_TRIGGER_CATALOG_H

#include "nodes/primnodes.h"

#include "stream/catalog/sources.h"

typedef enum CaptureEvent
{
	CAPTURE_INSERT,
	CAPTURE_DELETE,
	CAPTURE_UPDATE,
	CAPTURE_TRUNCATE
} CaptureEvent;

/* Each source has its own row triggers. A table's one trigger for TRUNCATE serves all its streams. */
#define CAPTURE_ROW_EVENTS CAPTURE_TRUNCATE
#define TRUNCATE_TRIGGER_NAME "windowing_truncate"

/*
 * The insert trigger's arguments say what its stream follows, and which of the captured columns,
 * from 1, is its time, if one is. Then come the number and the outline of each jsonb column that is read
 * only in part. So a writer never has to read the stream's query.
 */
#define FOLLOWS_INSERTS "inserts"
#define FOLLOWS_CHANGES "changes"

/*
 * A row trigger's WHEN clause, which is one of these:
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
	Oid address; /* see stream_has_address */
	bool has_old;
	List *columns; /* Vars, of one of the rows */
} CaptureClause;

#define FIRST_CAPTURED_ARGUMENT 2

/* A trigger that calls one of the capture functions. */
typedef struct CaptureTrigger
{
	Oid oid;
	char *name;
	Oid table;
	char enabled;
	bool is_clone; /* of a partitioned table's */
	bool is_well_formed;

	/* If it is well formed. */
	Oid address; /* InvalidOid for CAPTURE_TRUNCATE */
	CaptureEvent event;
	List *columns;

	/* For CAPTURE_INSERT. */
	bool is_outdated; /* version 0.1.0 made it, without arguments */
	bool follows_changes;
	const Var *time;	   /* or NULL */
	const char **outlines; /* as text, or NULL, for each column; itself NULL if none has one */
} CaptureTrigger;

extern bool trigger_read_clause(const Node *node, CaptureEvent event, int old_varno, int new_varno,
								CaptureClause *clause);
extern bool trigger_read_stored_clause(const Node *node, int16 type, CaptureClause *clause);
extern Oid trigger_table(Oid trigger);
extern CaptureTrigger *trigger_read(Oid oid);
extern List *trigger_list(Oid table);
extern CaptureTrigger *trigger_of_source(const Stream *stream);
extern void trigger_create(Oid table, const char *sql);
extern bool trigger_needs_truncate(Oid table);
extern void trigger_add_truncate(Oid table);
extern void trigger_complete_chunk(Oid table);
extern void trigger_enable_always(const CaptureTrigger *trigger);
extern CaptureTrigger *trigger_find(Oid table, Oid address, CaptureEvent event);
extern char *trigger_name(const char *inbox, CaptureEvent event);
extern void trigger_follow_names(const Stream *stream);

#endif /* WINDOWING_TRIGGER_CATALOG_H */
