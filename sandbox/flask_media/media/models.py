from sqlalchemy.orm import Mapped, mapped_column

from media.extensions import db


class Rendition(db.Model):
    picture: Mapped[str] = mapped_column(primary_key=True)
    width: Mapped[int] = mapped_column(primary_key=True)
    is_public: Mapped[bool] = mapped_column(default=False)
