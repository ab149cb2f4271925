/*
 * trim.c
 *		Cuts a jsonb document down to the members that are wanted.
 *
 * An "outline" is an object with the wanted keys. Where its value is an object, that is the outline of
 * the member; any other value stands for all of the member. Only objects are trimmed, so following one of
 * the outline's paths leads to the same value before and after. Trimming again changes nothing.
 *
 * An "abridged" document is a trimmed one with a member that says so. Trimming takes that away again.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compat.h"
#include "support/trim.h"

#define ABRIDGED_KEY "..."
#define ABRIDGED_VALUE "members that the stream does not read"

#define JSONB_STRING(text)                                                                         \
	(&(JsonbValue){.type = jbvString, .val.string = {(int) strlen(text), text}})

PG_FUNCTION_INFO_V1(windowing_trim_jsonb);

static void
push_outline(JsonbParseState **state, const List *paths, JsonbValue **built)
{
	ListCell *lc;

	check_stack_depth();
	(void) pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	for (List *left = list_copy(paths); left != NIL;)
	{
		char *key = linitial((List *) linitial(left));
		List *rests = NIL;

		foreach(lc, left)
		{
			List *path = lfirst(lc);

			if (strcmp(linitial(path), key) != 0)
				continue;
			rests = lappend(rests, list_copy_tail(path, 1));
			left = foreach_delete_current(left, lc);
		}
		(void) pushJsonbValue(state, WJB_KEY, JSONB_STRING(key));
		if (list_member_ptr(rests, NIL))
			(void) pushJsonbValue(state, WJB_VALUE,
								  &(JsonbValue){.type = jbvBool, .val.boolean = true});
		else
			push_outline(state, rests, built);
	}
	*built = pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

/* Each path is a list of one or more keys, as C strings. */
Jsonb *
trim_outline(const List *paths)
{
	JsonbParseState *state = NULL;
	JsonbValue *outline;

	push_outline(&state, paths, &outline);
	return JsonbValueToJsonb(outline);
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static JsonbValue *
push_trimmed(JsonbParseState **state, JsonbContainer *object, JsonbContainer *outline, bool says_so)
{
	JsonbIterator *wanted = JsonbIteratorInit(outline);
	JsonbValue key;

	check_stack_depth();
	(void) JsonbIteratorNext(&wanted, &key, true);
	(void) pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	while (JsonbIteratorNext(&wanted, &key, true) == WJB_KEY)
	{
		JsonbValue inner;
		JsonbValue member;

		(void) JsonbIteratorNext(&wanted, &inner, true);
		if (getKeyJsonValueFromContainer(object, key.val.string.val, key.val.string.len, &member) ==
			NULL)
			continue;
		(void) pushJsonbValue(state, WJB_KEY, &key);
		if (is_object(&inner) && is_object(&member))
			(void) push_trimmed(state, member.val.binary.data, inner.val.binary.data, false);
		else
			(void) pushJsonbValue(state, WJB_VALUE, &member);
	}
	if (says_so)
	{
		(void) pushJsonbValue(state, WJB_KEY, JSONB_STRING(ABRIDGED_KEY));
		(void) pushJsonbValue(state, WJB_VALUE, JSONB_STRING(ABRIDGED_VALUE));
	}
	return pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

static Datum
trim(Datum document, JsonbContainer *outline, bool says_so)
{
	Jsonb *whole = DatumGetJsonbP(document);
	JsonbParseState *state = NULL;
	Jsonb *trimmed;

	if (!JB_ROOT_IS_OBJECT(whole) || !JsonContainerIsObject(outline))
		return JsonbPGetDatum(whole);
	trimmed = JsonbValueToJsonb(push_trimmed(&state, &whole->root, outline, says_so));
	if (JsonbPGetDatum(whole) != document)
		pfree(whole);
	return JsonbPGetDatum(trimmed);
}

/* The current memory context takes the result, and the garbage. */
Datum
trim_document(Datum document, JsonbContainer *outline)
{
	return trim(document, outline, false);
}

static const JsonbValue *
find_abridged_key(JsonbContainer *container)
{
	return findJsonbValueFromContainer(container, JB_FOBJECT, JSONB_STRING(ABRIDGED_KEY));
}

/* As trim_document. It is left whole for an outline that wants the very key that would say so. */
Datum
trim_abridge(Datum document, JsonbContainer *outline)
{
	return find_abridged_key(outline) != NULL ? document : trim(document, outline, true);
}

bool
trim_is_abridged(Datum document)
{
	const JsonbValue *value = find_abridged_key(&DatumGetJsonbP(document)->root);

	return value != NULL && value->type == jbvString &&
		   value->val.string.len == strlen(ABRIDGED_VALUE) &&
		   memcmp(value->val.string.val, ABRIDGED_VALUE, value->val.string.len) == 0;
}

/* trim_jsonb(document, outline) */
Datum
windowing_trim_jsonb(PG_FUNCTION_ARGS)
{
	return trim_document(PG_GETARG_DATUM(0), &PG_GETARG_JSONB_P(1)->root);
}
