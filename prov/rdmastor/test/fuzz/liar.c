/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "fuzz/liar.h"

#include <json.h>
#include <stdlib.h>

#define MESSAGES 40
#define WORD 4

static unsigned int message_count;
static size_t words_changed;

void __wrap_catch_signals(void);
__typeof__(link_connected) __real_link_connected, __wrap_link_connected;

/* They are libFuzzer's. */
void __wrap_catch_signals(void)
{
}

int __wrap_link_connected(struct link *link, struct greeting *answer)
{
	int err = __real_link_connected(link, answer);
	size_t len = sizeof(*answer);

	liar_damage(answer, &len, len);
	return err;
}

void liar_start(const uint8_t *data, size_t size)
{
	static bool is_open;

	if (!is_open) {
		bed_open();
		REQUIRE(!atexit(bed_close));
	}
	is_open = true;
	input_load(data, size);
	message_count = 0;
	words_changed = 0;
}

void liar_damage(void *bytes, size_t *len, size_t room)
{
	const size_t whole = *len;
	char *before = malloc(whole);

	REQUIRE(before);
	memcpy(before, bytes, whole);
	if (damage_nth(message_count++, MESSAGES, bytes, len,
		       MAX(room, whole))) {
		words_changed += *len != whole;
		for (size_t at = 0; at + WORD <= MIN(*len, whole); at += WORD)
			words_changed += memcmp(before + at, (char *)bytes + at,
						WORD) != 0;
		wire.is_deceitful |= words_changed > 1;
	}
	free(before);
}

bool liar_has_lied(void)
{
	return words_changed;
}

void check_output(int err, bool is_json)
{
	const char *text = output();
	json_tokener *reader;

	REQUIRE(!err || !*text, "'%s' is followed by '%s'", text, reason());
	/* output() cuts what is long. */
	if (err || !is_json || strlen(text) >= 8 * KIB - 1)
		return;
	reader = json_tokener_new();
	json_tokener_set_flags(reader, JSON_TOKENER_STRICT |
					       JSON_TOKENER_VALIDATE_UTF8);
	json_object_put(json_tokener_parse_ex(reader, text, -1));
	REQUIRE(json_tokener_get_error(reader) == json_tokener_success, "%s",
		text);
	json_tokener_free(reader);
}
