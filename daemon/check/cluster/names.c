#include "check/cluster/names.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>

/* An inserted address is captured only this far. */
#define SIGNIFICANT_BYTES    32
#define FIRST_EPHEMERAL_PORT 32768

static struct name socket_name(uint16_t port, const uint8_t *address, size_t address_size,
			       bool local, const char *host)
{
	uint64_t id = digest_bytes(ntohs(port), address, address_size);

	return (struct name){ .id = local ? digest_text(id, host) : id,
			      .ephemeral = ntohs(port) >= FIRST_EPHEMERAL_PORT };
}

static struct name ipv4_name(const uint8_t *bytes, const char *host)
{
	struct sockaddr_in address;
	uint32_t network;

	memcpy(&address, bytes, sizeof(address));
	network = ntohl(address.sin_addr.s_addr) >> 24;
	return socket_name(address.sin_port, (const uint8_t *)&address.sin_addr,
			   sizeof(address.sin_addr), network == 0 || network == IN_LOOPBACKNET,
			   host);
}

static struct name ipv6_name(const uint8_t *bytes, const char *host)
{
	struct sockaddr_in6 address;

	memcpy(&address, bytes, sizeof(address));
	return socket_name(address.sin6_port, address.sin6_addr.s6_addr, sizeof(address.sin6_addr),
			   IN6_IS_ADDR_LOOPBACK(&address.sin6_addr) ||
				   IN6_IS_ADDR_UNSPECIFIED(&address.sin6_addr),
			   host);
}

/* The length of a name such as "fi_shm://1234:0:0", or 0. */
static size_t text_length(struct block bytes)
{
	size_t length = 0;

	while (length < bytes.size && isgraph(bytes.bytes[length]))
		length++;
	if (length < bytes.size && bytes.bytes[length])
		return 0;
	return memmem(bytes.bytes, length, "://", 3) ? length : 0;
}

static bool is_family(struct block bytes, size_t usual_size, sa_family_t family, size_t size)
{
	sa_family_t found;

	if (bytes.size < size || (usual_size && usual_size != size))
		return false;
	memcpy(&found, bytes.bytes, sizeof(found));
	return found == family;
}

struct name endpoint_name_read(struct block bytes, size_t usual_size, const char *host)
{
	size_t length = bytes.size ? text_length(bytes) : 0;
	struct name name = { 0 };

	if (is_family(bytes, usual_size, AF_INET, sizeof(struct sockaddr_in))) {
		name = ipv4_name(bytes.bytes, host);
		name.size = sizeof(struct sockaddr_in);
	} else if (is_family(bytes, usual_size, AF_INET6, sizeof(struct sockaddr_in6))) {
		name = ipv6_name(bytes.bytes, host);
		name.size = sizeof(struct sockaddr_in6);
	} else if (length) {
		name.size = length + 1;
		length = length < SIGNIFICANT_BYTES ? length : SIGNIFICANT_BYTES;
		name.id = digest_text(digest_bytes(0, bytes.bytes, length), host);
	} else if (usual_size) {
		length = usual_size < SIGNIFICANT_BYTES ? usual_size : SIGNIFICANT_BYTES;
		if (bytes.size >= length)
			name = (struct name){ digest_bytes(0, bytes.bytes, length), usual_size,
					      true };
	}
	return name;
}
