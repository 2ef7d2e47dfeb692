/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/nfs/mount.h"

static int connect_socket(const struct addrinfo *address,
			  struct timeval timeout)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), err;

	if (fd < 0)
		return -errno;
	/* Only root gets one, and only an export without "insecure" needs it.
	 */
	bindresvport(fd, NULL);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (!TEMP_FAILURE_RETRY(
		    connect(fd, address->ai_addr, address->ai_addrlen)))
		return fd;
	err = errno == EINPROGRESS || errno == EALREADY ? ETIMEDOUT : errno;
	close(fd);
	return -err;
}

CLIENT *tcp_connect(const char *host, uint16_t port, rpcprog_t program,
		    rpcvers_t version, struct timeval timeout)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
					.ai_flags = AI_NUMERICHOST };
	CLIENT *client = NULL;
	struct addrinfo *found;
	char service[8];
	int fd = -ENOMEM;

	snprintf(service, sizeof(service), "%hu", port);
	if (!getaddrinfo(host, service, &hints, &found)) {
		const struct netbuf address = { found->ai_addrlen,
						found->ai_addrlen,
						found->ai_addr };

		fd = connect_socket(found, timeout);
		if (fd >= 0)
			client = clnt_vc_create(fd, &address, program, version,
						0, 0);
		freeaddrinfo(found);
	}
	if (client) {
		clnt_control(client, CLSET_FD_CLOSE, NULL);
		return client;
	}
	if (fd >= 0) {
		close(fd);
		fd = -ENOMEM;
	}
	error_format(&last_error, -fd,
		     "cannot reach the mount service of %s: port %hu: %s", host,
		     port, strerror(-fd));
	return NULL;
}
