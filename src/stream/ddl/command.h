/*
 * command.h
 *		A DDL command that is under way, and what streams need done before it starts.
 */
#ifndef WINDOWING_COMMAND_H
#define WINDOWING_COMMAND_H

#include "nodes/parsenodes.h"

#include "stream/catalog/catalog.h"
#include "stream/ddl/recording.h"

/* A command that has started and not ended. One may run others. */
typedef struct Command
{
	struct Command *outer;
	const Node *statement;
	SubTransactionId level;
	bool drops;
	List *changed;	/* relations, with repeats */
	List *parents;	/* that have gained or lost a child */
	List *children; /* that have gained or lost a parent */
	List *purges;	/* of the partitions that it has dropped: see whole_table.h */
	List *triggers; /* that were created */
	List *widenings;
	List *recaptures;
	List *view_readers; /* of the view that it replaces: see protect.c */
	Oid range_function; /* of the view that it alters */
} Command;

/* What DDL needs of alerts, which are above streams. They set these when the library is loaded. */
typedef struct CommandHooks
{
	void (*before_drop)(void);
	void (*after_change)(const Command *command); /* of some relations, but not in a restore */
	void (*widen)(const Stream *stream);		  /* its views have new types */
	void (*leave)(const Stream *stream);		  /* it is to be dropped without its results */
} CommandHooks;

extern CommandHooks command_hooks;

extern bool command_has_subcommand(const Node *statement, AlterTableType type);
extern const PartitionCmd *command_detachment(const Node *statement);
extern bool command_renames_column(const Node *statement);
extern bool command_renames_table(const Node *statement);
extern Aspect command_changed_aspect(const Node *statement);
extern Stream *command_lock_stream(Oid result);
extern void command_prepare(Command *command);

#endif /* WINDOWING_COMMAND_H */
