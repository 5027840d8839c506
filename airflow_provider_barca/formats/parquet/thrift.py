"""Thrift's compact protocol, in which parquet writes its footer and page headers. It needs no generated classes."""

from __future__ import annotations

from typing import Any, TypeAlias

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

Struct: TypeAlias = dict[int, tuple[int, Any]]
"""The kind and value of each field, by its number. A list's value is the kind of its items, and the items."""


def varint(number: int) -> bytes:
    encoded = bytearray()
    _put_varint(encoded, number)
    return bytes(encoded)


def zigzag(number: int) -> int:
    return number << 1 ^ number >> 63


def encode(struct: Struct) -> bytes:
    encoded = bytearray()
    _put(encoded, STRUCT, struct)
    return bytes(encoded)


def decode(data: bytes) -> Struct:
    return _Decoder(data).value(STRUCT)


def _put_varint(encoded: bytearray, number: int) -> None:
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)


def _put(encoded: bytearray, kind: int, value: Any) -> None:
    if I16 <= kind <= I64:
        _put_varint(encoded, zigzag(value))
    elif kind == BINARY:
        _put_varint(encoded, len(value))
        encoded += value
    elif kind == LIST:
        item_kind, items = value
        encoded.append(min(len(items), 15) << 4 | item_kind)
        if len(items) >= 15:
            _put_varint(encoded, len(items))
        for item in items:
            _put(encoded, item_kind, item)
    elif isinstance(value, bytes):  # a byte, a double, or a struct that is encoded already
        encoded += value
    else:
        previous = 0
        for number, (field_kind, field) in sorted(value.items()):
            if 0 < number - previous < 16:
                encoded.append(number - previous << 4 | field_kind)
            else:
                encoded += bytes([field_kind]) + varint(zigzag(number))
            if field_kind > FALSE:  # a boolean field is all in its header
                _put(encoded, field_kind, field)
            previous = number
        encoded.append(0)


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def value(self, kind: int) -> Any:
        if I16 <= kind <= I64:
            number = self.varint()
            return number >> 1 ^ -(number & 1)
        if kind == STRUCT:
            fields: Struct = {}
            number = 0
            while header := self.byte():
                number = number + (header >> 4) if header >> 4 else self.value(I16)
                fields[number] = header & 15, self.value(header & 15) if header & 15 > FALSE else None
            return fields
        if kind == LIST:
            count, item_kind = divmod(self.byte(), 16)
            return item_kind, [self.value(item_kind) for _ in range(count if count < 15 else self.varint())]
        if kind in (SET, MAP):
            raise NotImplementedError("Parquet has no sets and no maps in its metadata.")
        length = self.varint() if kind == BINARY else 8 if kind == DOUBLE else 1
        self.at += length
        return self.data[self.at - length : self.at]

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def varint(self) -> int:
        number = bits = 0
        while (byte := self.byte()) > 127:
            number |= (byte & 127) << bits
            bits += 7
        return number | byte << bits
