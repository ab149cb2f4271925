/*
 * describe.c
 *		The rows of windowing.recordings.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "compat.h"
#include "rollup/sqltext.h"

PG_FUNCTION_INFO_V1(windowing_describe);

static Datum
optional_text(const char *text)
{
	return text == NULL ? (Datum) 0 : CStringGetTextDatum(text);
}

/* describe(view): its row, if it has one. Every value is a pointer or an OID, so 0 can mean NULL. */
Datum
windowing_describe(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Level *level = level_try_read(PG_GETARG_OID(0));

	InitMaterializedSRF(fcinfo, 0);
	if (level != NULL)
	{
		const SpanTable *spans = level->spans;
		char *error;
		Oid alerts = level_alerts.describe(level->view, &error);
		Datum values[] = {
			CStringGetTextDatum(sql_relation_label(level->view)),
			optional_text(level->child == NULL ? NULL : sql_relation_label(level->child->view)),
			sql_text_array(level->key_text != NIL ? level->key_text : columns_names(level->key)),
			optional_text(level->rule_text),
			sql_text_array(level->segments_text),
			sql_text_array(columns_names(level->partition)),
			sql_text_array(columns_names(spans->parents)),
			sql_text_array(columns_names(level->tags)),
			ObjectIdGetDatum(spans->table),
			optional_text(level->inactive_when),
			optional_text(level->retired_when),
			PointerGetDatum(level->silent_after),
			optional_text(level->when_silent),
			optional_text(spans->weight == NULL ? NULL : spans->weight->name),
			PointerGetDatum(level->open_after),
			PointerGetDatum(level->close_after),
			ObjectIdGetDatum(alerts),
			optional_text(error)};
		bool nulls[lengthof(values)];

		for (size_t i = 0; i < lengthof(values); i++)
			nulls[i] = values[i] == (Datum) 0;
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
