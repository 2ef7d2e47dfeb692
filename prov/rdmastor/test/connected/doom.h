/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A client that can be killed: a child on a real device, and one more party on
 * the simulated fabric. There is one at a time.
 */
#ifndef RS_CONNECTED_DOOM_H
#define RS_CONNECTED_DOOM_H

#include "connected/net.h"

/* The client calls fi_connect(), and reads no event. */
void doom_dial(struct party *server);

/* The client connects and runs @step. Returns the server's end after that. */
struct end *doom_connect(struct party *server, void (*step)(struct end *self));

void doom_kill(void);

#endif
