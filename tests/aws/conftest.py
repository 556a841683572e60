"""One emulator serves every test in this folder. Each test makes its own tables."""

from tests.support.aws.fixtures import athena as athena
from tests.support.aws.fixtures import emulator as emulator
from tests.support.aws.fixtures import icepress as icepress
from tests.support.aws.fixtures import lake as lake
from tests.support.aws.fixtures import proxy as proxy
from tests.support.aws.fixtures import servers as servers
