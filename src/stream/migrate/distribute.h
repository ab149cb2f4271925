/*
 * distribute.h
 *		Keeps Citus from taking over or moving a table that a stream uses, and a stream from spoiling a shard.
 */
#ifndef WINDOWING_DISTRIBUTE_H
#define WINDOWING_DISTRIBUTE_H

#include "nodes/parsenodes.h"

extern void distribute_init(void);
extern void distribute_check(Oid table);
extern void distribute_check_rename(const RenameStmt *statement);
extern void distribute_check_publication(const CreatePublicationStmt *statement);
extern void distribute_check_drop(const DropStmt *statement);
extern void distribute_protect_shard(Oid table);

#endif /* WINDOWING_DISTRIBUTE_H */
