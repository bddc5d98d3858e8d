"""Decides which network addresses a crawled URL may lead to."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from hangtag.shared.errors import HangtagError, ProductError

NAT64 = ip_network("64:ff9b::/96")


def unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: IPv4Address | IPv6Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


class AddressGuard:
    """Allows public addresses, and the host names, addresses and networks in `allowed`."""

    def __init__(self, allowed: str) -> None:
        self.names: set[str] = set()
        self.networks = []
        for entry in allowed.lower().replace(",", " ").split():
            try:
                self.networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                if any(sign in entry for sign in ":/*"):
                    raise HangtagError(
                        f"HANGTAG_ALLOW_HOSTS takes host names, addresses and networks, "
                        f"without scheme, port or wildcard, not {entry!r}"
                    ) from None
                self.names.add(entry.rstrip("."))

    def check(self, host: str, resolved: str) -> None:
        """Raises unless `host`, having resolved to the address `resolved`, may be connected to."""
        address = unwrapped(ip_address(resolved))
        if not (
            is_public(address)
            or host.lower().rstrip(".") in self.names
            or any(address in network for network in self.networks)
        ):
            raise ProductError(
                "address_refused",
                f"{host} is at a private address; name it in HANGTAG_ALLOW_HOSTS to allow it",
            )
