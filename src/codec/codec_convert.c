/*
 * codec_convert.c
 *		Reads values that were stored in a database of another encoding.
 *
 * A restore converts the text in a table's columns, but not that inside a bytea. Only a type knows
 * where its image has text, so we do what the dump did for the table: print the value, convert
 * that, and parse it again.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "codec/codec_parts.h"
#include "compat.h"

/* Returns its argument if that needs no conversion. */
char *
codec_convert_text(char *string, int encoding)
{
	int target = GetDatabaseEncoding();

	if (encoding == target || pg_is_ascii(string))
		return string;

	/* Many pairs of encodings have no conversion of their own. */
	if (encoding != PG_SQL_ASCII && target != PG_SQL_ASCII &&
		!OidIsValid(FindDefaultConversionProc(encoding, target)))
	{
		string = (char *) pg_do_encoding_conversion((unsigned char *) string, (int) strlen(string),
													encoding, PG_UTF8);
		encoding = PG_UTF8;
	}
	return (char *) pg_do_encoding_conversion((unsigned char *) string, (int) strlen(string),
											  encoding, target);
}

bool
codec_may_hold_text(const Codec *codec)
{
	return !codec->typbyval && codec->type != BYTEAOID;
}

/* Some output functions, such as tsvector's, step through characters by the database's encoding. */
static char *
print_in_encoding(FmgrInfo *output, Datum value, int encoding)
{
	int own = GetDatabaseEncoding();
	char *volatile printed = NULL;

	SetDatabaseEncoding(encoding);
	PG_TRY();
	{
		printed = OutputFunctionCall(output, value);
	}
	PG_FINALLY();
	{
		SetDatabaseEncoding(own);
	}
	PG_END_TRY();
	return printed;
}

Datum
codec_decode_converting(Codec *codec, ByteReader *in)
{
	Datum value = codec_decode_image(codec, in);
	FmgrInfo output;
	Oid function;
	Oid ioparam;
	bool is_varlena;
	char *printed;
	char *converted;

	getTypeOutputInfo(codec->type, &function, &is_varlena);
	fmgr_info(function, &output);
	printed = print_in_encoding(&output, value, codec->encoding);
	converted = codec_convert_text(printed, codec->encoding);
	if (converted == printed)
		return value;

	getTypeInputInfo(codec->type, &function, &ioparam);
	return OidInputFunctionCall(function, converted, ioparam, -1);
}
