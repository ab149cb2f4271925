/*
 * enum_rename.h
 *		The record of renamed enum labels.
 */
#ifndef WINDOWING_ENUM_RENAME_H
#define WINDOWING_ENUM_RENAME_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct EnumRename
{
	TimestampTz renamed_at;
	uint32 stamp; /* the type's codec_stamp at that time */
	Oid member;	  /* the label's OID at that time */
	NameData old_label;
	NameData new_label;
} EnumRename;

extern List *enum_rename_list(Oid type);

#endif /* WINDOWING_ENUM_RENAME_H */
