/*
 * stream_settings.c
 *		The settings that a pass runs under.
 *
 * Any session may run a stream's next pass, and all must come to the same result. So each of the
 * server's settings that can change the value of an expression, or the meaning of SQL text, is
 * either stored with the stream or has a fixed value.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "stream/catalog/stream.h"

/* These are as the stream's creator had them, and so is search_path. */
static const struct
{
	const char *name;
	bool is_locale;
} creators_settings[] = {
	{"TimeZone"},
	{"DateStyle"},
	{"IntervalStyle"},
	{"default_text_search_config"},
	{"timezone_abbreviations"},
	{"lc_monetary", true},
	{"lc_numeric", true},
	{"lc_time", true},
	{"xmlbinary"},
	{"xmloption"},
};

static const struct
{
	const char *name;
	const char *value;
} fixed_settings[] = {
	/* How text is parsed, in our own statements too. */
	{"array_nulls", "on"},
	{"backslash_quote", "safe_encoding"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},

	/* How values are written. */
	{"bytea_output", "hex"},
	{"extra_float_digits", "1"},
	{"quote_all_identifiers", "off"},

	/* Which rows a scan returns, and in what order. */
	{"gin_fuzzy_search_limit", "0"},
	{"row_security", "on"},
	{"synchronize_seqscans", "off"},

	/* Whether a long key fits in an index depends on how it is compressed. */
	{"default_toast_compression", "pglz"},

	/* The result's triggers must fire. */
	{"session_replication_role", "origin"},

	/* A pass catches the errors of single rows and windows. */
	{"exit_on_error", "off"},

	/* A pass runs many small plans, which would take longer to compile than to run. */
	{"jit", "off"},
};

/*
 * What to store with a new stream: a name, its value, the next name, and so on. The creator's
 * schemas are stored between pg_catalog and pg_temp, so that neither they nor the temporary schema
 * of whoever runs a pass can hide a built-in name.
 */
List *
stream_current_settings(void)
{
	List *settings = NIL;
	StringInfoData path;
	ListCell *lc;

	for (size_t i = 0; i < lengthof(creators_settings); i++)
	{
		const char *name = creators_settings[i].name;

		settings = lappend(settings, pstrdup(name));
		settings = lappend(settings, pstrdup(GetConfigOption(name, false, false)));
	}

	initStringInfo(&path);
	appendStringInfoString(&path, "pg_catalog");
	foreach(lc, fetch_search_path(false))
	{
		if (!isAnyTempNamespace(lfirst_oid(lc)))
			appendStringInfo(&path, ", %s", quote_identifier(get_namespace_name(lfirst_oid(lc))));
	}
	appendStringInfoString(&path, ", pg_temp");
	return lappend(lappend(settings, "search_path"), path.data);
}

/* NULL if the stream has no value for it. */
static const char *
stored_value(const Stream *stream, const char *name)
{
	for (int i = 0; i + 1 < list_length(stream->settings); i += 2)
	{
		if (strcmp(list_nth(stream->settings, i), name) == 0)
			return list_nth(stream->settings, i + 1);
	}
	return NULL;
}

/*
 * As sql_set, but a NULL value stands for the default, and a value that is refused is reported at
 * "elevel". Most settings are right already, and to assign some of them is to read a file.
 */
static bool
pin(const char *name, const char *value, int elevel)
{
	if (value == NULL)
		value = pstrdup(GetConfigOptionResetString(name));
	return strcmp(GetConfigOption(name, false, false), value) == 0 ||
		   set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, elevel,
							 false) != 0;
}

/*
 * The first schema that a path names is the current one, where new tables go. That must be the
 * creator's, so pg_catalog is left out: the server then searches it before all the others.
 */
static const char *
path_for_pass(const char *stored)
{
	List *schemas;
	StringInfoData path;
	ListCell *lc;

	if (stored == NULL || !SplitIdentifierString(pstrdup(stored), ',', &schemas))
		elog(ERROR, "a stream has no valid search_path");

	initStringInfo(&path);
	for_each_from(lc, schemas, 1)
	{
		const char *schema = lfirst(lc);

		/* pg_catalog stays if it was the creator's own first schema. */
		if (OidIsValid(get_namespace_oid(schema, true)) &&
			(path.len == 0 || strcmp(schema, "pg_catalog") != 0))
			appendStringInfo(&path, "%s, ", quote_identifier(schema));
	}
	return psprintf("%spg_temp", path.len > 0 ? path.data : "pg_catalog, ");
}

/* Call this after sql_become. The settings last until sql_return_to. */
void
stream_apply_settings(const Stream *stream)
{
	for (size_t i = 0; i < lengthof(creators_settings); i++)
	{
		const char *name = creators_settings[i].name;

		/* A dump may be restored on a machine that lacks a locale. Few queries depend on one. */
		if (!pin(name, stored_value(stream, name), creators_settings[i].is_locale ? DEBUG1 : ERROR))
			(void) pin(name, NULL, ERROR);
	}
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		(void) pin(fixed_settings[i].name, fixed_settings[i].value, ERROR);
	sql_set("search_path", path_for_pass(stored_value(stream, "search_path")));
}
