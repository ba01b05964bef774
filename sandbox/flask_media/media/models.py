from sqlalchemy.orm import Mapped, mapped_column

from media.extensions import db


class Rendition(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    picture: Mapped[str] = mapped_column(index=True)
    width: Mapped[int]
    is_public: Mapped[bool] = mapped_column(default=False)
