"""Between a public function and a backend: check and convert arrays, and choose where to run."""

from . import checks, specs
from .convert import host_copy
from .decorators import selection
from .route import NUMPY_ROUTE, Route
from .signature import Signature, raise_invalid
from .specs import shape_error
