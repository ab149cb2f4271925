/*
 * result_logs.h
 *		The two optional tables that repeat a result's rows: the changelog and the ledger.
 */
#ifndef WINDOWING_RESULT_LOGS_H
#define WINDOWING_RESULT_LOGS_H

#include "stream/definition/definition.h"

/* Their own columns, which come before the result's. */
enum
{
	CHANGE_ID,
	CHANGE_OP,
	CHANGE_IS_FINAL,
	CHANGE_AT,
	CHANGE_WIDTH
};

enum
{
	ENTRY_ID,
	ENTRY_SIGN,
	ENTRY_AT,
	ENTRY_WIDTH
};

typedef struct ResultLog
{
	Part part;
	Option option; /* that turns it on; its name is also the log's in messages */
	const char *suffix;
	TupleDesc (*own_columns)(void); /* the first is its id */
} ResultLog;

extern const ResultLog result_logs[2];

#define foreach_result_log(log)                                                                    \
	for (const ResultLog *(log) = result_logs; (log) < result_logs + lengthof(result_logs); (log)++)

extern TupleDesc result_change_columns(void);
extern TupleDesc result_entry_columns(void);
extern int64 *result_log_last_id(const ResultLog *log, Progress *progress);
extern void result_ledger_undo_repeats(Stream *stream, const Definition *definition,
									   int64 last_old_id);

#endif /* WINDOWING_RESULT_LOGS_H */
