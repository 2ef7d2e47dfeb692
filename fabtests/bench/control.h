/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The socket that keeps a server and its client in step. Both run the same
 * code, and each skips the other's part. A process that plays both roles has no
 * socket, and the calls here then do nothing.
 */
#ifndef FT_BENCH_CONTROL_H
#define FT_BENCH_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum role {
	SERVER,
	CLIENT
};

struct control {
	int socket; /* -1 if this process plays both roles */
	enum role role;
	bool forked;	      /* so its parent reports their failures */
	unsigned int timeout; /* seconds */
};

static inline bool control_is_split(const struct control *control)
{
	return control->socket >= 0;
}

static inline bool control_plays(const struct control *control, enum role role)
{
	return !control_is_split(control) || control->role == role;
}

/* Waits for one client, at every address if @address is NULL. */
void control_accept(struct control *control, const char *address,
		    const char *port);
void control_connect(struct control *control, const char *host,
		     const char *port);

/* Like fork(). The child is the client. */
pid_t control_fork(struct control *control);

/* Returns the socket's own IP address, or NULL if it has none. */
const char *control_address(const struct control *control);

/* Ends the program unless the other process has the same @text. */
void control_compare(const struct control *control, const char *what,
		     const char *text);

/* Copies @data from the process that plays @from to the other. */
void control_share(const struct control *control, enum role from, void *data,
		   size_t size);

/* Says whether @condition holds in both processes. */
bool control_agree(const struct control *control, bool condition);

/* A barrier in two halves, between which the caller can work. */
void control_arrive(const struct control *control);
bool control_other_arrived(const struct control *control);

/* Ends the program if the other process has gone. */
void control_check(const struct control *control);

#endif
