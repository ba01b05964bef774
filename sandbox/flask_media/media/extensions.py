from flask_sqlalchemy import SQLAlchemy

from tenuto_flask import Temporal

db = SQLAlchemy()
temporal = Temporal()
