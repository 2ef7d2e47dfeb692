/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Damages what a fake server of util/test says, its private data included.
 *
 * A client must notice damage to one word, or be unharmed by it. More can make
 * a lie that no client could tell, and sets wire.is_deceitful.
 */
#ifndef RS_FUZZ_LIAR_H
#define RS_FUZZ_LIAR_H

#include "fuzz/steps.h"
#include "test/bed.h"

/* Loads the input. The first call also enters a folder for the files. */
void liar_start(const uint8_t *data, size_t size);

/* For the server's next message, which may grow to @room. */
void liar_damage(void *bytes, size_t *len, size_t room);
bool liar_has_lied(void);

/* A failed command prints nothing, and JSON is well-formed. */
void check_output(int err, bool is_json);

#endif
