"""A loopback proxy, which records programs in any language.

It sends each request on with aiohttp, in a process whose taps are on. So a call through the proxy is
recorded, and shown to the interceptors, by the same code as a Python program's own.
"""
